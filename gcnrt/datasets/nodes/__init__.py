"""Features, labels and a split from files with a row per node. Importing this imports pyarrow.

`files` reads each file, a `table` with the help of `columns`, and `placing` finds each row's node. `features` and
`labels` then turn the values into tensors.
"""
