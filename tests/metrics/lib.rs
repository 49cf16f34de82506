//! The recipes for metrics libraries, as doc tests.

#[cfg(all(doctest, feature = "engine"))]
#[doc = include_str!("../../docs/metrics.md")]
struct MetricsRecipes;
