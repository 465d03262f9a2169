"""The normal equations of a submodel, and their Cholesky factorization given the ratios g.

The coefficients of the largest random factor have a block-diagonal precision, and are eliminated
by a Schur complement. The remaining, joint coefficients are factorized densely. The dense system's
columns are the intercept, the joint coefficients and the response, in that order.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.design import Design
from bayeszoo.inference.numerics.batches import MAX_BATCH_VALUES

JITTER = 1e-13
"""The relative increment of each diagonal, so that rounding cannot break a factorization."""
MAX_GROUP_PRODUCT_VALUES = 10**8  # in `GroupBlocks.outer_products`, which is 800 MB
CACHE_BATCH_DIVISOR = 32  # shrinks a batch until it fits in the CPU cache


class GroupBlocks(NamedTuple):
    """The block-diagonal part of the normal equations, with one block per group.

    Groups with equal blocks share one inverse, so a balanced design costs as much as one group.

    Attributes:
        coefficient_indices: Each group's indices into θ, of shape (groups, width).
        blocks: The distinct Gram blocks, of shape (blocks, width, width).
        block_indices: Each group's index into `blocks`.
        counts: The number of groups that share each block.
        cross_products: Products with the dense system's columns, of shape (groups, width, size).
        outer_products: Outer products of `cross_products`, summed over each block's groups, of
            shape (blocks · width², size²).
    """

    coefficient_indices: np.ndarray
    blocks: np.ndarray
    block_indices: np.ndarray
    counts: np.ndarray
    cross_products: np.ndarray
    outer_products: np.ndarray


class Factorization(NamedTuple):
    """The factorized normal equations, with a leading axis over values of g.

    Attributes:
        cholesky: The lower factor of the joint coefficients' precision, bordered by the response.
        block_inverses: The inverse of each distinct group block.
        block_log_determinant: The sum of the blocks' log determinants over all groups.
    """

    cholesky: np.ndarray
    block_inverses: np.ndarray
    block_log_determinant: np.ndarray


class NormalEquations:
    """The cross products of one submodel's columns.

    Args:
        design: The design that supplies the cross products.
        factor_terms: The submodel's fixed factor terms and random terms, in coefficient order.
        slope_basis: An orthonormal basis of the submodel's slopes within those of `design`.
        ratio_indices: The index of each coefficient's variance ratio g.
    """

    def __init__(
        self,
        design: Design,
        factor_terms: list[str],
        slope_basis: np.ndarray,
        ratio_indices: np.ndarray,
    ) -> None:
        self.design = design
        self.factor_terms = factor_terms
        self.ratio_indices = ratio_indices
        self._grouped_terms = [
            name
            for name in factor_terms
            if design.codings[name].term.groups == design.main_grouping
        ]
        grouped_ratios = [factor_terms.index(name) for name in self._grouped_terms]
        self.joint_indices = np.flatnonzero(~np.isin(ratio_indices, grouped_ratios))
        joint_columns = [
            design.factor_indices[name] for name in factor_terms if name not in self._grouped_terms
        ]
        self._joint_factor_columns = np.concatenate([np.empty(0, int), *joint_columns])

        # Maps the design's dense columns to the submodel's intercept, slopes and response.
        self._dense_selection = np.zeros((len(design.dense_gram), slope_basis.shape[1] + 2))
        self._dense_selection[0, 0] = 1
        self._dense_selection[1:-1, 1:-1] = slope_basis * design.n**0.5
        self._dense_selection[-1, -1] = 1

    def _compute_cross_products(self, columns: np.ndarray) -> np.ndarray:
        """Return the products of the design's factor `columns` with the dense system's columns."""
        dense_products = self.design.factor_dense_products[columns] @ self._dense_selection
        factor_products = self.design.factor_gram[columns][:, self._joint_factor_columns].toarray()
        return np.hstack([dense_products[:, :1], factor_products, dense_products[:, 1:]])

    @cached_property
    def gram(self) -> np.ndarray:
        """The Gram matrix of the intercept, the joint columns and the response."""
        dense_gram = self._dense_selection.T @ self.design.dense_gram @ self._dense_selection
        factor_count = len(self._joint_factor_columns)
        if not factor_count:
            return dense_gram
        factor_rows = self._compute_cross_products(self._joint_factor_columns)
        dense_factor_products = np.delete(factor_rows, np.s_[1 : factor_count + 1], axis=1).T
        dense_rows = np.hstack([dense_gram[:, :1], dense_factor_products, dense_gram[:, 1:]])
        return np.vstack([dense_rows[:1], factor_rows, dense_rows[1:]])

    @cached_property
    def group_blocks(self) -> GroupBlocks | None:
        """The blocks of the main grouping, or None if there is no random term."""
        if not self._grouped_terms:
            return None
        design = self.design
        group_count = design.codings[self._grouped_terms[0]].group_count
        term_columns = []
        term_coefficients = []
        for name in self._grouped_terms:
            coefficients = np.flatnonzero(self.ratio_indices == self.factor_terms.index(name))
            term_coefficients.append(coefficients.reshape(group_count, -1))
            term_columns.append(design.factor_indices[name].reshape(group_count, -1))
        columns = np.hstack(term_columns)
        width = columns.shape[1]
        size = len(self.gram)

        entries = design.factor_gram[
            columns.repeat(width, 1).ravel(), np.tile(columns, width).ravel()
        ]
        blocks = entries.reshape(group_count, width, width)
        _, first_indices, block_indices, counts = np.unique(
            blocks.round(11), return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        if max(len(counts) * width * size, group_count) * width * size > MAX_GROUP_PRODUCT_VALUES:
            raise InputError(
                f"{group_count:,} groups of {len(counts):,} different designs, crossed with "
                f"{size - 2} other effects, would take too much memory; use fewer random slopes"
            )

        cross_products = self._compute_cross_products(columns.ravel())
        cross_products = cross_products.reshape(group_count, width, size)
        by_block = np.split(cross_products[np.argsort(block_indices)], np.cumsum(counts)[:-1])
        outer_products = np.array(
            [np.tensordot(block, block, (0, 0)).transpose(0, 2, 1, 3) for block in by_block]
        )
        return GroupBlocks(
            coefficient_indices=np.hstack(term_coefficients),
            blocks=blocks[first_indices],
            block_indices=block_indices,
            counts=counts,
            cross_products=cross_products,
            outer_products=outer_products.reshape(-1, size**2),
        )

    def iterate_batches(self, count: int, for_sampling: bool = True) -> Iterator[slice]:
        """Yield slices that split `count` values of g into cache-sized batches.

        Batches are smaller with `for_sampling`, which needs a matrix for every group.
        """
        values_per_row = self.gram.size
        groups = self.group_blocks
        if groups and for_sampling:
            values_per_row += groups.coefficient_indices.size * groups.coefficient_indices.shape[1]
        elif groups:
            values_per_row += groups.blocks.size
        batch_size = max(1, MAX_BATCH_VALUES // (CACHE_BATCH_DIVISOR * values_per_row))
        for start in range(0, count, batch_size):
            yield slice(start, start + batch_size)

    def factorize_precision(self, log_g: np.ndarray) -> Factorization:
        """Factorize the posterior precision at each row of `log_g`, of shape (count, ratios)."""
        count = len(log_g)
        size = len(self.gram)
        prior_precision = np.exp(-log_g)
        groups = self.group_blocks
        if groups:
            width = groups.coefficient_indices.shape[1]
            identity = np.eye(width)
            block_ratios = self.ratio_indices[groups.coefficient_indices[0]]
            ridge = prior_precision[:, None, None, block_ratios] * identity
            blocks = groups.blocks * (1 + JITTER * identity) + ridge
            if width == 1:  # LAPACK takes twenty times as long on 1 × 1 matrices
                inverses = 1 / blocks
                log_determinants = np.log(blocks[..., 0, 0])
            else:
                inverses = np.linalg.inv(blocks)
                log_determinants = np.linalg.slogdet(blocks).logabsdet
            log_determinant = log_determinants @ groups.counts
            flat_precision = -inverses.reshape(count, -1) @ groups.outer_products
            flat_precision += self.gram.ravel()  # in place: allocation costs more than the sum
        else:
            inverses = np.empty(0)
            log_determinant = np.zeros(count)
            flat_precision = np.tile(self.gram.ravel(), (count, 1))
        diagonal = flat_precision[:, :: size + 1]
        diagonal += JITTER * np.diag(self.gram)
        diagonal[:, 1:-1] += prior_precision[:, self.ratio_indices[self.joint_indices]]
        cholesky = np.linalg.cholesky(flat_precision.reshape(-1, size, size))
        return Factorization(cholesky, inverses, log_determinant)
