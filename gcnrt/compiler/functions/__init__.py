"""A layer's message, reduce and update functions, from Dynamo's trace of them to a program."""
