ARG BASE
FROM $BASE
COPY site /opt/gateway/site
RUN python3 -c "import sys; sys.exit(sys.version_info[:2] != (3, 13) and 'the base image must have Python 3.13')" \
 && python3 -m compileall -qq -j0 --invalidation-mode unchecked-hash /opt/gateway/site \
 && chmod -R a+rX /opt/gateway
