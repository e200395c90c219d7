"""The typed description of a policy: what trainers produce and lowering consumes."""
