ARG BASE
FROM $BASE
COPY code /opt/fishbowl/code
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/fishbowl/code && chmod -R a+rX /opt/fishbowl/code
