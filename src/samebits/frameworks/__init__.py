"""One adapter a framework: what an operation, a step and a tensor's bytes are.

An adapter is imported only after the program has imported its framework, and offers
`attach(session)`.
"""
