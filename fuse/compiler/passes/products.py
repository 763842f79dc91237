"""Leaving half-precision factors as they are, for a device that multiplies them into float32.

    a @ b, both bfloat16        product(cast(a, float32), cast(b, float32))
                            ->  product(a, b), whose sums and result are float32

The values are the same, since float32 holds the product of two such numbers. A GPU saves two
copies, and its library can use the matrix cores. It would lose on the CPU, whose BLAS has only
float32 and float64.
"""

from collections.abc import Sequence

from fuse.base.contraction import HALF_TYPES
from fuse.base.elements import FLOAT32
from fuse.base.primitives import CAST, COPY, PRODUCT, VIEW
from fuse.base.settings import UNFUSED
from fuse.compiler.passes.rewriting import Builder, rewritten
from fuse.ir.terms import Term, in_order


def with_half_factors(roots: Sequence[Term]) -> list[Term]:
    def rule(term: Term, old: Term) -> Term | None:
        if not _has_half_factors(term):
            return None
        build = Builder(term)
        factors = [_narrowed(factor, build) for factor in term.sources]
        return build.make(PRODUCT, factors, term.shape, term.dtype, term.data)

    if not any([term.op is PRODUCT and _has_half_factors(term) for term in in_order(roots)]):
        return list(roots)
    return rewritten(roots, [PRODUCT], rule)


def _has_half_factors(product: Term) -> bool:
    left, right = map(_widened_from, product.sources)
    return product.dtype == FLOAT32 and left == right and left in HALF_TYPES


def _widened_from(factor: Term) -> str:
    """The name of the type that a factor is a cast from, behind any views; else empty."""
    while factor.op in (VIEW, COPY) and factor.sources:
        (factor,) = factor.sources
    is_cast = factor.op is CAST and not factor.flags & UNFUSED
    return factor.sources[0].dtype.name if is_cast else ""


def _narrowed(factor: Term, build: Builder) -> Term:
    """The same views, of what was cast."""
    (source,) = factor.sources
    if factor.op is CAST:
        return source
    source = _narrowed(source, build)
    return build.make(factor.op, [source], factor.shape, source.dtype, factor.data)
