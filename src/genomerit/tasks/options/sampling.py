"""Options for the Bayesian methods. None means 'not given': the defaults live with the sampler."""

from typing import Any

from genomerit.tasks.options.base import Options, between, option, several_between, whole

_POSITIVE = several_between(0, ends=False)


def burn_in_rule(value: Any) -> str | int:
    try:
        return value if value in ("auto", "shrink") else whole(0)(value)
    except ValueError:
        raise ValueError("It must be auto, shrink or a number of iterations.") from None


class ChainOptions(Options):
    chains: int | None = option(None, whole(1), "N", "How many to run, whatever the number of cores. Default: 4.")
    burn_in: str | int | None = option(
        None,
        burn_in_rule,
        "RULE",
        "auto, shrink (the rule of Guo et al. 2018) or a number of iterations. Default: auto.",
    )
    shrink_threshold: float | None = option(
        None, between(0, ends=False), "T", "How near to 1 --burn-in shrink's factor must stay. Default: 0.001."
    )
    shrink_window: int | None = option(None, whole(2), "N", "For how many iterations it must. Default: 100.")
    samples: int | None = option(
        None, whole(1), "N", "Iterations after burn-in, shared among the chains. Default: until precise."
    )
    thin: int | None = option(None, whole(1), "N", "Keep every Nth iteration. Default: 1.")
    wait_for_null_share: bool = option(False, bool, "", "Sample until the null share and inclusions have settled too.")
    resume: bool = option(False, bool, "", "Refuse to start afresh if the checkpoints are from other data or options.")


class PriorOptions(Options):
    prior_heritability: float | None = option(
        None, between(0, 1, ends=False), "H2", "Where the variances' priors are centred. Default: 0.5."
    )
    prior_df: float | None = option(
        None,
        between(1),
        "N",
        "Scaled inverse chi-square priors on the variances, with N df, in place of heavy-tailed ones.",
    )
    fixed_scale: bool = option(False, bool, "", "Take the markers' scale as known, at --prior-heritability.")
    marker_df: float | None = option(
        None, between(2, ends=False), "N", "bayes-a, bayes-b: degrees of freedom. Default: 5."
    )
    null_share: float | None = option(
        None, between(0, 1), "P", "Fix the share of markers with no effect. bayes-b's default: 0.95."
    )
    null_share_prior: tuple[float, ...] | None = option(
        None, _POSITIVE, "A,B", "Sample that share from Beta(A, B). bayes-cpi's default: 1,1."
    )
    class_variances: tuple[float, ...] | None = option(
        None, _POSITIVE, "A,B,...", "bayes-r: relative variances. Default: 0.0001,0.001,0.01."
    )
    class_prior: tuple[float, ...] | None = option(
        None, _POSITIVE, "A,B,...", "bayes-r: Dirichlet counts, the null class first. Default: all 1."
    )
