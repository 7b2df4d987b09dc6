"""The test bench: `conform`, which judges one device's firmware, and the parts of a hardware test.

The `Examiner` plays the centre and the `Judge` reads the transcript. Neither has a socket or a
clock, which only `conformance` adds.
"""
