ARG BASE
FROM $BASE
COPY site /opt/fishbowl/site
COPY make_kit.py /tmp/
# /root is opened so that a folder mounted at its own path below it can be reached.
RUN python3 /tmp/make_kit.py && rm /tmp/make_kit.py && chmod -R a+rX /opt/fishbowl && chmod 755 /root
