"""Seeded pairs of files, right and wrong, and how `check --against` fares on them.

`sketch` builds a network, with a fault or in another style on request. `networks` holds the
architectures. `trials` finds the truth with ONNX Runtime's binding, and grades the reports.
"""
