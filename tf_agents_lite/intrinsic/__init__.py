"""Intrinsic rewards and auxiliary losses, which an agent learns beside its own."""
