"""Shows from its source code that a wrapper passes observations and actions through unchanged.

Running the wrapper could not show that, since the wrapper may change them only rarely. Also, a wrapper that shapes
rewards or writes a log uses much that a copy lacks. So this package follows the observation and the action through the
wrapper's methods and all that those call. It takes every branch, and runs nothing. Any use that is not a known read
counts as a change.

The observation, the action and whatever may share their memory are called tracked values.
"""

from sb2jvm.wrappers.live.source.reading import WrapperContext, changes_in_source
from sb2jvm.wrappers.live.source.values import layout_of

__all__ = ["WrapperContext", "changes_in_source", "layout_of"]
