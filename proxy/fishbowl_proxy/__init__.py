"""The gateway: the one way out of every sandbox.

door      One sandbox's Unix socket. It alone says who is asking (a `Caller`) and under what `Access`.
policy    The rules that decide an ordinary request. Deny wins, and what no rule allows is denied.
call      A request on one of the provider's model routes. It is vetted, paid for in advance, and metered.
grant     The host's permission for one call. It carries the credential and the most that the call may write.
audit     The hash-chained log. A request is written to it before it is sent.
journal   One door's share of that log, bounded so that no sandbox can fill the disk.
body      What a request or a response held. Some are kept beside the log, after `redaction` of what is
          known, `named` or shaped as a secret.

Only `edge` imports mitmproxy or touches the network. Only `audit`, `bodies` and `journal` write files. The
rest takes values and returns values, and runs on the host too, so `fishbowl policy check` and the live gateway
cannot disagree.
"""
