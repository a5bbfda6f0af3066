"""Reading what the gateways recorded.

chain    One gateway's records, in numbered files. The `log` module finds and reads them.
line     A request joined to its result. Its id is `RUN/SEQ`.
index    A SQLite file that says where in the log each line is. It can always be made again from the log.
filter   Which lines a `query`, a `summary`, an export or `follow` is about.
finding  Something in a summary that is worth a look.
details  One line with the bodies that were kept of it, and for a model call the `conversation` in them.

`verify` and `retention` read the log itself, and never trust the index. All text in a line or a body is as the agent
or a server wrote it, and must be escaped by whoever shows it.
"""
