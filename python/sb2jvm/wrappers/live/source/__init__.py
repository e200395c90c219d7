"""Shows from its source that a wrapper hands observations and actions on unchanged.

Running the wrapper could not show that, since it may change them only rarely. And one that shapes rewards or writes a
log uses much that a copy lacks. So the reader follows the observation and the action through the wrapper's methods and
all that those call. It takes every branch, and runs nothing. Any use that is not a known read counts as a change.

The observation, the action and whatever may share their memory are called watched values.
"""

from sb2jvm.wrappers.live.source.reading import MOVES, Setting, changes_by
from sb2jvm.wrappers.live.source.values import form_of

__all__ = ["MOVES", "Setting", "changes_by", "form_of"]
