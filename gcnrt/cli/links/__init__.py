"""`gcnrt train --task link`. A set of links is int64 ``[3, L]``: sources, relations and targets."""
