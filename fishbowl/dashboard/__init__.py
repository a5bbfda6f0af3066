"""A read-only page about a project, served live or written as one file.

document  What one panel shows, as JSON, under a name and a query. `documents/` reads each from the project's state.
pulse     A stamp of the store and one of the log. The live page asks for a document again when its stamp changes.
page      `static/`: JavaScript modules and CSS, with no build step. Data reaches it only as documents.
report    The page with its code and a bounded set of documents inside it.
"""
