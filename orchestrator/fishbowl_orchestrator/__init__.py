"""The host: everything trusted that runs outside a container.

project   A folder with settings, a genome in `data/` and state in `.fishbowl/`.
run       One fishbowl process at work. Its containers and reservations last no longer than it does.
genome    A prompt, a memory and a folder of tools. The thing that evolves.
attempt   One try at a generation. It is saved a step at a time, and counted only once it has an outcome.
sandbox   A container with no network device, for code that is not trusted.
gateway   The container that holds the credential and is each sandbox's one way out.
fuel      What model calls burn: a credential, a provider that answers, and money. Without it, a run pauses.
"""
