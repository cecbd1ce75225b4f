"""The variant `evidence`, in which each item reads its own turns. It is not from the paper."""
