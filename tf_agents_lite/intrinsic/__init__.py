"""Intrinsic rewards and auxiliary losses, which an on-policy agent learns beside its own."""
