ARG BASE
FROM $BASE
COPY code /opt/gateway/code
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/gateway/code && chmod -R a+rX /opt/gateway/code
ENV PYTHONPATH=/opt/gateway/code:/opt/gateway/site
