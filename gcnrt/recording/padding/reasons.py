"""Why a step on a padded batch is not recorded, and the way out."""

COUNTS_PADDING = (
    "uses the number of nodes or edges, which a replay pads. Use batch.ptr[-1], which counts the real nodes, or "
    "x.size(1) in place of x.shape[1]"
)
READS_WITHHELD = "reads an attribute of the batch that is no tensor, which a replay would not. Read it outside the step"
HIDES_PADDING = (
    "runs TorchScript, an extension, a compiled message, edge_dot, or its own code in the backward pass, where it "
    "cannot be seen whether a batch's padding alters the result"
)
SHARES_LENGTH = "has a weight as long as the padded batch, so the two cannot be told apart. Change the batch size"
DRAWS_FOR_PADDING = "draws random numbers for nodes or edges, and a replay's padding would change which ones it gets"
WRITES_TO_BATCH = "writes to the batch, of which a replay has only a padded copy. Write to a clone"


def mixes_padding(function: str) -> str:
    return (
        f"calls `{function}` on a batch's nodes or edges, and the padding that a replay adds to them could alter the "
        "result. Reduce them with gcnrt's global pools, or return them and do this outside the step"
    )
