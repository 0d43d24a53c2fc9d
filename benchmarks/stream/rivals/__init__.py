"""The same job as others would build it.

Both rivals borrow Retainer's code wherever that is at least as fast as what they would write:
the 16-bit codes, attributes and handsets, and the gRPC messages. Neither explains its alerts,
validates events, guards against races or keeps an outbox, all of which Retainer pays for.
"""
