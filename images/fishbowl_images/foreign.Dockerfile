ARG BASE
ARG KIT
FROM $KIT AS kit
FROM $BASE
COPY --from=kit /opt/fishbowl /opt/fishbowl
