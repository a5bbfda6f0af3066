"""The only part of the gateway that imports mitmproxy or touches the network. It runs in the gateway's image.

__main__    obeys the host's messages, which come over the `channel`
door        listens on one sandbox's socket, and keeps its journal of audit records
connection  is one client of a door; it hands mitmproxy's hooks to an exchange
exchange    is one request and its response: an `ordinary` one, or a `model` call
tap         copies an exchange's bodies, if they are to be kept
network     looks names up, and connects only to addresses that were checked
layers      bounds what mitmproxy would buffer without limit, and `mending` fills two gaps in its HTTP

mitmproxy's addon manager logs an exception in a hook and then forwards the request. So it is not used: a connection
calls its own hooks, sets a denial before anything else, and clears it last.
"""

import gc
import importlib.util
import sys

# mitmproxy.addons imports every addon, and with them a web server and an LDAP client: half of the time to start.
# Standing it in unexecuted lets the one that is used be imported alone.
if _addons := importlib.util.find_spec("mitmproxy.addons"):
    sys.modules[_addons.name] = importlib.util.module_from_spec(_addons)
# Imports make no garbage worth looking for. `__main__` turns this back on.
gc.disable()
