"""The library functions and methods that are known not to write into their arguments, by their names.

A call that is in none of these tables, and whose source cannot be read, may change whatever it is given.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


READS_BEFORE_OUT = {
    **dict.fromkeys(_names("max min amax amin nanmax nanmin any all argmax argmin median ptp round around"), 2),
    **dict.fromkeys(_names("dot outer concatenate stack cvtColor resize"), 2),
    **dict.fromkeys(_names("sum nansum mean nanmean prod std var cumsum clip take percentile quantile"), 3),
}
"""These make a new value from this many first arguments. A further argument may be the array that they write into."""

_NUMBERS = """
    norm where hstack vstack column_stack append delete repeat tile roll diff interp digitize searchsorted cross inner
    vdot average count_nonzero nonzero flatnonzero argwhere argsort sort unique bincount histogram isclose allclose
    array_equal array_equiv isin isscalar shape ndim size zeros_like ones_like full_like ravel_multi_index unravel_index
    flatten item tolist tobytes array2string tensor clone euclidean cityblock cosine cdist pdist entropy softmax
    normal uniform integers randint contains count index nan_to_num
"""
_BUILT_IN = "float int bool abs len str repr hash id type isinstance hasattr callable format range pow divmod bytes"
_LOGGING = """
    print pprint debug info warning warn error exception critical log record record_mean
    log_value log_metric log_metrics add_scalar add_scalars add_histogram add_image add_text
    write writelines writerow writerows join dump dumps
    save savez savez_compressed savetxt to_csv imwrite imshow imsave mimsave append_data plot scatter
"""
READS = _names(_NUMBERS + _BUILT_IN + _LOGGING)
"""These only read, and their results share no memory with their arguments."""

READING_MODULES = _names("math cmath statistics hashlib")

CHANGING_METHODS = _names(
    "fill sort resize partition put itemset setfield update pop popitem clear setdefault __setitem__ __delitem__"
)
"""These change the array or dictionary that they are called on."""

COPIES = _names("array astype deepcopy")
"""These copy an array, unless they are given the keyword `copy`."""

VIEWS = _names("""
    reshape ravel squeeze expand_dims transpose swapaxes moveaxis flip flipud fliplr rot90 view diagonal split
    array_split atleast_1d atleast_2d broadcast_to as_tensor from_numpy fromarray unsqueeze detach cpu numpy
""")
"""These only read, but their results may share an argument's memory."""

SAME_ARRAY = _names("asarray asanyarray ascontiguousarray float16 float32 float64 int8 int32 int64 uint8")
"""These may return the very array that they are given."""

CONTAINERS = _names("""
    list tuple set frozenset dict deque OrderedDict defaultdict Counter SimpleNamespace DataFrame Series
    sorted reversed iter filter map chain copy values keys
""")
"""These make a container that holds the elements of their arguments."""

PICKS = _names("get next min max sum pop popleft popitem choice sample")
"""These may return an argument, or one of its elements."""

STORES = _names("append appendleft add insert extend update put put_nowait clear remove discard")
"""These methods of Python's containers keep their arguments, or those arguments' elements."""

ARRAY_FACTS = _names("shape dtype size ndim nbytes itemsize")
SEES_VARIABLES = _names("locals eval exec")
ALL = frozenset(READS_BEFORE_OUT).union(READS, COPIES, VIEWS, SAME_ARRAY, CONTAINERS, PICKS)
