"""The typed description of a policy: what readers produce and lowering consumes."""
