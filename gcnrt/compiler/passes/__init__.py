"""Rewrites of a flow. Each pass is a function that changes it and says whether it did.

No pass takes apart or regroups a sum or a difference that the user wrote, or moves a linear map across one, unless it
does so in float64. Far from the origin a - b is exact, where a W - b W and sum(a) - degree * b have lost every digit.
"""
