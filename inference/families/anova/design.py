"""The design matrix of a formula, and the cross products that all its submodels share."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayeszoo.inference.data.formula import Formula, Term
from bayeszoo.inference.data.formula_columns import (
    Column,
    format_levels,
    get_column_names,
    read_series,
    validate_numeric_column,
)
from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.reference_priors import ReferencePrior

MAX_DENSE_COLUMNS = 600  # coefficients in the dense Cholesky factorization, whose cost is cubic
MAX_COLUMNS_PER_GROUP = 64  # coefficients in one block of the main grouping
MAX_COVARIATE_VALUES = 2 * 10**8  # rows × slopes, which is 1.6 GB
COLLINEARITY_TOLERANCE = 1e-9  # a diagonal entry of R in the QR, relative to the column's norm


class Coding(NamedTuple):
    """The parameterization of one term.

    Attributes:
        contrasts: Maps one group's coefficients to cell effects; shape (cells, coefficients). The
            columns are orthonormal and sum to zero along each factor, so no level is a baseline.
        labels: The name of each cell.
        group_count: The number of coefficient sets, which is 1 for a fixed term.
        is_slope: Whether the term is fixed and contains a covariate. Such terms share one g.
    """

    term: Term
    contrasts: np.ndarray
    labels: list[str]
    group_count: int
    is_slope: bool

    @property
    def size(self) -> int:
        """The number of coefficients over all groups."""
        return self.group_count * self.contrasts.shape[1]


class Cells(NamedTuple):
    """For one term, each row's group index, cell index and product of standardized covariates."""

    group: np.ndarray
    cell: np.ndarray
    weight: np.ndarray


class Standardization(NamedTuple):
    """The mean and the standard deviation of a covariate in the training data."""

    mean: float
    sd: float


class Design:
    """The encoded `columns` of `formula`, with the response centred and scaled to unit norm.

    The dense columns are the intercept, an orthonormal basis of the slopes, and the response. The
    factor columns are those of all other terms.

    Attributes:
        slope_indices, factor_indices: Each term's indices among the slope or the factor columns.
        slope_triangular: R in the QR decomposition of the centred slope columns.
        dense_gram: The Gram matrix of the dense columns.
        factor_gram: The sparse Gram matrix of the factor columns, if there are any.
        factor_dense_products: The factor columns' products with the dense columns, likewise.
    """

    def __init__(self, formula: Formula, columns: Mapping[str, Column]) -> None:
        self.formula = formula
        self.columns = columns
        self.y = columns[formula.response].values
        self.n = len(self.y)
        self.mean = float(self.y.mean())
        self.response_norm = float(np.linalg.norm(self.y - self.mean))
        self.reference_prior = ReferencePrior(self.mean, self.response_norm / self.n**0.5)
        self.covariates = {
            name: Standardization(column.values.mean(), column.values.std())
            for name, column in columns.items()
            if column.levels is None
        }
        self._group_codes = {
            grouping: np.unique(_cross_factors(grouping, columns, self.n))
            for grouping in {term.groups for term in formula.random}
        }
        self._validate_size()
        self.codings = {term.name: self._build_coding(term) for term in formula.terms}
        self.cells = self.encode_cells(columns, self.n)
        self._validate_replication()

        slope_terms = [name for name, coding in self.codings.items() if coding.is_slope]
        factor_terms = [name for name in self.codings if name not in slope_terms]
        self.slope_indices = self._assign_column_indices(slope_terms)
        self.factor_indices = self._assign_column_indices(factor_terms)
        slope_columns = self.build_slope_columns(self.cells, slope_terms, self.n)
        self.slope_means = slope_columns.mean(axis=0)
        slope_basis, self.slope_triangular = np.linalg.qr(slope_columns - self.slope_means)
        self._validate_slope_rank(np.linalg.norm(slope_columns, axis=0))

        response = (self.y - self.mean) / self.response_norm
        dense_columns = np.column_stack([np.ones(self.n), slope_basis, response])
        self.dense_gram = dense_columns.T @ dense_columns
        if factor_terms:
            indicators = self.build_indicators(self.cells, factor_terms)
            contrasts = self.build_contrast_matrix(factor_terms)
            self.factor_gram = (contrasts.T @ (indicators.T @ indicators) @ contrasts).tocsr()
            self.factor_dense_products = contrasts.T @ (indicators.T @ dense_columns)

    @property
    def column_description(self) -> str:
        """Sentences that list the predictors read as factors and as covariates."""
        factors = [
            f"{name} ({len(column.levels):,} levels)"
            for name, column in self.columns.items()
            if column.levels
        ]
        covariates = [name for name in self.covariates if name != self.formula.response]
        kinds = {"Factors": factors, "Covariates": covariates}
        return " ".join(f"{kind}: {', '.join(names)}." for kind, names in kinds.items() if names)

    @cached_property
    def main_grouping(self) -> tuple[str, ...] | None:
        """The grouping with the most coefficients, which are marginalized group by group."""
        sizes = dict.fromkeys(sorted(self._group_codes), 0)
        for term in self.formula.random:
            group_count = len(self._group_codes[term.groups])
            sizes[term.groups] += self._count_contrasts(term) * group_count
        return max(sizes, key=sizes.__getitem__, default=None)

    def _get_factor_levels(self, term: Term) -> list[tuple[str, ...]]:
        """Return the levels of each factor among the columns of `term`."""
        return [levels for name in term.columns if (levels := self.columns[name].levels)]

    def _count_contrasts(self, term: Term) -> int:
        """Return the number of coefficients that `term` has in one group."""
        return prod(len(levels) - 1 for levels in self._get_factor_levels(term))

    def _count_groups(self, term: Term) -> int:
        """Return the number of observed groups of a random `term`, or 1 for a fixed one."""
        return len(self._group_codes[term.groups]) if term.groups else 1

    def _build_coding(self, term: Term) -> Coding:
        """Code `term` by the Kronecker product of its factors' Helmert contrasts."""
        factor_levels = self._get_factor_levels(term)
        factor_contrasts = [linalg.helmert(len(levels)).T for levels in factor_levels]
        contrasts: np.ndarray = reduce(np.kron, [np.eye(1), *factor_contrasts])
        labels = [
            f"{term.name}[{', '.join(cell)}]" if cell else term.name
            for cell in product(*factor_levels)
        ]
        is_slope = not term.groups and len(factor_levels) < len(term.columns)
        return Coding(term, contrasts, labels, self._count_groups(term), is_slope)

    def _assign_column_indices(self, term_names: list[str]) -> dict[str, np.ndarray]:
        """Assign consecutive ranges of column indices to the terms in `term_names`."""
        indices = {}
        start = 0
        for name in term_names:
            indices[name] = np.arange(start, start + self.codings[name].size)
            start += self.codings[name].size
        return indices

    def _validate_size(self) -> None:
        """Raise InputError if the design exceeds a size limit or has too few rows."""
        per_group_count = 0
        dense_count = 0
        slope_count = 0
        for term in self.formula.terms:
            contrast_count = self._count_contrasts(term)
            if term.groups == self.main_grouping:
                per_group_count += contrast_count
            else:
                dense_count += contrast_count * self._count_groups(term)
            if not term.groups and self.covariates.keys() & term.columns:
                slope_count += contrast_count
        if dense_count > MAX_DENSE_COLUMNS or per_group_count > MAX_COLUMNS_PER_GROUP:
            raise InputError(
                f"the formula has {per_group_count:,} effects in each level of its largest random "
                f"factor and {dense_count:,} others, and the limits are {MAX_COLUMNS_PER_GROUP} "
                f"and {MAX_DENSE_COLUMNS}; a factor that names participants belongs in a term such "
                f"as (1|id)"
            )
        if self.n * slope_count > MAX_COVARIATE_VALUES:
            raise InputError(
                f"{self.n:,} rows of {slope_count:,} covariates exceed the limit of "
                f"{MAX_COVARIATE_VALUES:,} values"
            )
        if slope_count >= self.n - 1:
            raise InputError(
                f"{slope_count} slopes need at least {slope_count + 2} rows, not {self.n}"
            )

    def _validate_replication(self) -> None:
        """Raise InputError if a grouping's random effects are confounded with the residuals."""
        for grouping in self._group_codes:
            terms = [term for term in self.formula.random if term.groups == grouping]
            max_group_size = np.bincount(self.cells[terms[-1].name].group).max()
            if max_group_size <= sum(map(self._count_contrasts, terms)):
                raise InputError(
                    f"no level of {':'.join(grouping)} has more rows than random effects, so "
                    f"({terms[-1].name}) cannot be told from the noise; leave that term out"
                )

    def _validate_slope_rank(self, column_norms: np.ndarray) -> None:
        """Raise InputError if the slope columns, of norms `column_norms`, are collinear."""
        tolerances = COLLINEARITY_TOLERANCE * np.maximum(column_norms, 1)
        is_dependent = np.abs(np.diag(self.slope_triangular)) <= tolerances
        for name, indices in self.slope_indices.items():
            if is_dependent[indices].any():
                raise InputError(
                    f"{name} is a linear combination of the covariates before it, so their prior "
                    f"is undefined; leave it out"
                )

    def encode_cells(self, columns: Mapping[str, Column], row_count: int) -> dict[str, Cells]:
        """Encode `columns` for each term. A group absent from the training data has index −1."""
        cells = {}
        for name, coding in self.codings.items():
            term = coding.term
            group: np.ndarray = np.broadcast_to(0, row_count)
            if term.groups:
                training_codes = self._group_codes[term.groups]
                codes = _cross_factors(term.groups, columns, row_count)
                is_observed = np.isin(codes, training_codes)
                group = np.where(is_observed, np.searchsorted(training_codes, codes), -1)
            weight = np.broadcast_to(1.0, row_count)
            for column in term.columns:
                if column in self.covariates:
                    mean, sd = self.covariates[column]
                    weight = weight * (columns[column].values - mean) / sd
            cells[name] = Cells(group, _cross_factors(term.columns, columns, row_count), weight)
        return cells

    def encode_new_rows(self, table: Any) -> tuple[dict[str, Cells], int]:
        """Return the cells of the rows of `table`, and the row count.

        A row whose group is unobserved, or whose grouping column is omitted, is in a new group.
        """
        import pandas as pd

        required_names = {name for term in self.formula.terms for name in term.columns}
        table_names = get_column_names(table)
        row_count = len(table[table_names[0]]) if table_names else 0
        columns = {}
        for name in self.formula.predictors:
            levels = self.columns[name].levels
            if name not in required_names and name not in table_names:
                columns[name] = Column(np.full(row_count, -1), levels)
            elif levels is None:
                columns[name] = Column(validate_numeric_column(name, read_series(table, name)))
            else:
                row_levels = np.array(format_levels(read_series(table, name)))
                codes = pd.Index(levels).get_indexer(row_levels)
                if name in required_names and (codes < 0).any():
                    unknown_level = format_values(row_levels[codes < 0], 1)
                    raise InputError(
                        f"{name} has the levels {format_values(levels)}, not {unknown_level}"
                    )
                columns[name] = Column(codes, levels)
        if not row_count or any(len(column.values) != row_count for column in columns.values()):
            raise InputError("the new rows' columns must have one length, of at least 1")
        return self.encode_cells(columns, row_count), row_count

    def build_slope_columns(
        self, cells: Mapping[str, Cells], term_names: Sequence[str], row_count: int
    ) -> np.ndarray:
        """Return the uncentred columns of the slope terms `term_names`; shape (rows, slopes)."""
        blocks = [
            self.codings[name].contrasts[cells[name].cell] * cells[name].weight[:, None]
            for name in term_names
        ]
        return np.column_stack([np.empty((row_count, 0)), *blocks])

    def build_indicators(
        self, cells: Mapping[str, Cells], term_names: Sequence[str]
    ) -> sparse.csr_array:
        """Return weighted indicator columns, one per cell of each group of each term."""
        blocks = []
        for name in term_names:
            group, cell, weight = cells[name]
            coding = self.codings[name]
            cell_count = len(coding.labels)
            row_indices = np.flatnonzero(group >= 0)
            column_indices = group[row_indices] * cell_count + cell[row_indices]
            entries = (weight[row_indices], (row_indices, column_indices))
            blocks.append(sparse.csr_array(entries, (len(cell), coding.group_count * cell_count)))
        return sparse.hstack(blocks, format="csr")

    def build_contrast_matrix(self, term_names: Sequence[str]) -> sparse.csr_array:
        """Return the block-diagonal map from the terms' coefficients to their cell effects."""
        codings = [self.codings[name] for name in term_names]
        blocks = [
            sparse.kron(sparse.eye_array(coding.group_count), coding.contrasts)
            for coding in codings
        ]
        return sparse.block_diag(blocks, format="csr")


def _cross_factors(
    names: Sequence[str], columns: Mapping[str, Column], row_count: int
) -> np.ndarray:
    """Return each row's code for its combination of the factors in `names`; −1 for a new level."""
    factors = [columns[name] for name in names if columns[name].levels]
    if not factors:
        return np.zeros(row_count, int)
    codes = [factor.values for factor in factors]
    shape = [len(factor.levels or ()) for factor in factors]
    return np.where(np.min(codes, axis=0) < 0, -1, np.ravel_multi_index(codes, shape, "clip"))
