//! What to write in place of the names from TensorFlow, NumPy and Python that tfp lacks.

const SPECIAL: &str = "tfp leaves out special functions: pass SciPy's to the script as a Python function";

/// Names, between spaces, and the advice for them.
pub const ADVICE: &[(&str, &str)] = &[
    // TensorFlow's `tf.math`.
    ("accumulate_n add_n", "write `reduce_sum(stack(inputs), 0)`"),
    ("approx_max_k", "write `top_k`"),
    ("approx_min_k", "write `top_k(-x, k)`"),
    (
        "bessel_i0 bessel_i0e bessel_i1 bessel_i1e betainc digamma erf erfc erfcinv erfinv igamma igammac lbeta lgamma ndtri nextafter polygamma sobol_sample special zeta",
        SPECIAL,
    ),
    ("confusion_matrix", "write `scatter_nd(stack([labels, predictions], 1), ones_like(labels), [n, n])`"),
    ("conj real imag", "a complex tensor is a record: write `z.real` and `z.imag`"),
    ("cumulative_logsumexp", "write `log(cumsum(exp(x)))`, in float64"),
    ("in_top_k", "write `reduce_any(top_k(predictions, k).1 == targets[:, none], 1)`"),
    ("invert_permutation", "write `argsort`"),
    ("is_non_decreasing", "write `reduce_all(x[1:] >= x[:-1])`"),
    ("is_strictly_increasing", "write `reduce_all(x[1:] > x[:-1])`"),
    ("mod remainder", "write `x % y`"),
    ("polyval", "write the terms out, as in `(a * x + b) * x + c`"),
    ("reciprocal_no_nan", "write `divide_no_nan(1, x)`"),
    ("rint around", "write `round`"),
    ("scalar_mul", "write `scalar * x`"),
    ("truediv true_divide", "write `x / y`"),
    ("zero_fraction", "write `reduce_mean(cast(x == 0, float32))`"),
    // `tf.strings`.
    ("strings.format format", "write an f-string, as in `f\"{name}: {x}\"`"),
    ("strings.to_hash_bucket", "write `strings.to_hash_bucket_fast`, which gives other buckets"),
    (
        "strings.unicode_decode_with_offsets strings.unicode_split_with_offsets",
        "write `let c = strings.unicode_split(s, \"UTF-8\")`; the offsets are `cumsum(strings.length(c), -1, true)`",
    ),
    ("strings.unicode_script", "test for a script with `strings.regex_full_match(c, r\"\\p{Han}\")`"),
    // `tf.sparse`.
    ("SparseTensor sparse.SparseTensor", "write `sparse.tensor`"),
    ("sparse.mask", "write `sparse.retain`"),
    ("sparse.sampled_addmm", "write `gather_nd(a @ b, st.indices)`"),
    // `tf.random`.
    (
        "random.Algorithm random.Generator random.create_rng_state random.experimental random.fold_in random.get_global_generator random.set_global_generator random.split",
        "every draw is keyed by its element and epoch already: call `random.uniform` and its kin as they are",
    ),
    ("random.set_seed random.seed", "write `set_seed`"),
    ("random.all_candidate_sampler", "write `range(num_sampled)`"),
    (
        "random.fixed_unigram_candidate_sampler random.learned_unigram_candidate_sampler random.log_uniform_candidate_sampler random.uniform_candidate_sampler",
        "write `random.negatives`, with `weights=` for uneven chances",
    ),
    ("random.stateless_binomial random.binomial", "write `count_nonzero(random.uniform([n]) < p)`"),
    (
        "random.stateless_parameterized_truncated_normal",
        "write `random.truncated_normal`, which keeps within two deviations",
    ),
    ("random.rand random.random", "write `random.uniform(shape)`"),
    ("random.randn", "write `random.normal(shape)`"),
    ("random.randint", "write `random.uniform(shape, low, high, int64)`"),
    ("random.permutation", "write `random.shuffle`"),
    // `tf.lookup`.
    (
        "lookup.KeyValueTensorInitializer lookup.StaticHashTable lookup.experimental",
        "write a table, as in `{\"a\": 1}[key]` or `get(table, key, default)`, or `join` a dataset",
    ),
    ("lookup.StaticVocabularyTable StringLookup IntegerLookup", "write `lookup(x, vocabulary, num_oov_buckets=n)`"),
    ("lookup.TextFileIndex lookup.TextFileInitializer", "write `lookup(x, collect(read_lines(path)))`"),
    // TensorFlow's datasets and features.
    ("from_tensor_slices", "write `from_slices`"),
    ("Dataset.range", "write `from_range`"),
    ("TextLineDataset", "write `read_lines`"),
    ("TFRecordDataset", "write `read_tfrecord`"),
    ("FixedLengthRecordDataset", "write `read_fixed_records`"),
    ("make_csv_dataset", "write `read_csv`"),
    ("FixedLenFeature TensorSpec", "write a spec, such as `float32[3]` or `int64[]`"),
    ("VarLenFeature RaggedFeature", "write a spec with an unknown size, such as `int64[?]`"),
    ("io.parse_single_example parse_single_example", "write `io.parse_example`"),
    ("py_function numpy_function", "pass the Python function to the script as a parameter, and call it"),
    ("cond", "write `if c { a } else { b }`"),
    ("while_loop", "write `while c { ... }`"),
    ("map_fn vectorized_map", "write `map`"),
    ("convert_to_tensor array asarray tensor", "write `constant`"),
    // Python and NumPy.
    ("True", "write `true`"),
    ("False", "write `false`"),
    ("None null newaxis", "write `none`"),
    ("NaN", "write `nan`"),
    ("int", "write `cast(x, int64)`, or `strings.to_number` for text"),
    ("float", "write `cast(x, float32)`, or `strings.to_number` for text"),
    ("astype", "write `cast(x, dtype)`"),
    ("iter next", "write `first`, or a `for` loop"),
    ("isna isnull", "write `is_missing(x)`"),
    ("dropna", "write `filter(r => not is_missing(r.x))`"),
    ("str", "write `strings.as_string`, or an f-string; the dtype is `string`"),
    ("min amin", "write `reduce_min`, or `minimum` for two values"),
    ("max amax", "write `reduce_max`, or `maximum` for two values"),
    ("sum", "write `reduce_sum`"),
    ("mean average", "write `reduce_mean`"),
    ("prod", "write `reduce_prod`"),
    ("std", "write `reduce_std`"),
    ("any", "write `reduce_any`"),
    ("all", "write `reduce_all`"),
    ("median percentile quantile", "`sort` a tensor and index it; for a dataset write `quantiles`"),
    ("digitize", "write `bucketize`"),
    ("sorted", "write `sort`, or `sort_by` with a key"),
    ("reversed flip", "write `reverse`"),
    ("list", "write `collect` for a dataset, or `unstack` for a tensor"),
    ("dict", "a record is written `{a: 1}`, and a table `{0: \"cat\"}`"),
    ("set", "write `unique`"),
    ("isinstance", "write `spec(x)`"),
    ("open", "write `io.read_file`, or `read_lines`"),
    ("arange", "write `range`"),
    ("full", "write `fill`"),
    ("clip", "write `clip_by_value`"),
    ("hstack vstack cat", "write `concat`"),
    ("append extend", "write `xs = [..xs, x]` for one item, or `xs = [..xs, ..ys]` for several"),
    ("startswith strings.startswith", "write `strings.starts_with`"),
    ("endswith strings.endswith", "write `strings.ends_with`"),
    ("findall strings.findall re.findall", "write `strings.regex_find_all(text, pattern)`"),
    ("re.search", "write `strings.regex_extract(text, pattern)`, or test `strings.regex_count(text, pattern) > 0`"),
    ("re.sub", "write `strings.regex_replace(text, pattern, rewrite)`"),
    ("unicodedata.normalize", "write `strings.normalize(text, form)`"),
    ("flatten ravel", "write `reshape(x, [-1])`"),
    ("unsqueeze", "write `expand_dims`"),
    ("dot", "write `a @ b`"),
    ("power", "write `x ** y`"),
    ("nonzero argwhere", "write `where(condition)`"),
    ("nan_to_num fillna", "write `where(is_nan(x), 0, x)`"),
    ("log2", "write `log(x) / log(2)`"),
    ("log10", "write `log(x) / log(10)`"),
    ("arctan2", "write `atan2`"),
    ("norm", "write `reduce_euclidean_norm`"),
    ("diff", "write `x[1:] - x[:-1]`"),
    ("relu", "write `maximum(x, 0)`"),
];

/// The names that NumPy and PyTorch share with a builtin that does something else.
const FALSE_FRIENDS: &[(&str, &str)] = &[
    ("split", "tfp's `split` takes the sizes of the parts, not where to cut: write `x[:i]` and `x[i:]`, or give sizes"),
    (
        "argmax argmin cumsum cumprod",
        "write it with no prefix and with an axis: tfp's default is axis 0, not all the values",
    ),
    (
        "random.normal normal",
        "write `random.normal(shape, mean, stddev)`: the shape comes first, and is `[]` for one number",
    ),
    ("random.uniform", "write `random.uniform(shape, low, high)`: the shape comes first, and is `[]` for one number"),
    ("random.gamma random.poisson", "write it with no prefix and with the shape first, which is `[]` for one number"),
    ("unique", "write `sort(unique(x).0)`: tfp's `unique` doesn't sort, and gives positions too"),
    ("concatenate", "write `concat`"),
    ("repeat tile pad", "write it with no prefix, and see its `help`: its arguments are TensorFlow's"),
];

pub fn advice(name: &str) -> Option<&'static str> {
    find(ADVICE, name)
}

/// For a name after `np.` or `torch.`.
pub fn warning_for_numpy(name: &str) -> Option<&'static str> {
    find(FALSE_FRIENDS, name)
}

fn find(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).map(|&(_, advice)| advice)
}
