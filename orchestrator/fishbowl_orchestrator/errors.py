"""Faults that reach the user as one message and an exit code, never as a traceback."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    NO = 1
    USAGE = 2
    DOCKER = 3
    AUTH = 4
    BILLING = 5
    BUDGET = 6
    UNAVAILABLE = 7
    CORPSES = 8
    INTERRUPTED = 130


class FishbowlError(Exception):
    """Its message names the cause and, where there is one, the next step."""

    exit_code = Exit.NO


class UsageError(FishbowlError):
    """The command line, the settings or one of the user's files is wrong."""

    exit_code = Exit.USAGE


class EngineError(FishbowlError):
    """Docker cannot be reached, or failed at something that it should be able to do."""

    exit_code = Exit.DOCKER


class CredentialError(FishbowlError):
    """There is no usable credential for the provider."""

    exit_code = Exit.AUTH
