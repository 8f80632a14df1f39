"""From a data set to the tensors that a network reads.

Whatever training decides from its data is kept in a `Schema`, and the tensors are made from that. So `gcnrt predict`
prepares other data with the very code that prepared the training data.
"""
