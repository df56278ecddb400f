"""From the options to the settings of the Bayesian sampler, refusing any that would have no effect."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from genomerit.bayes.burn_in import Automatic, BurnIn, Fixed, Shrink
from genomerit.bayes.driver import FEWEST_DRAWS, Plan
from genomerit.bayes.estimator import Sampler
from genomerit.bayes.priors import METHODS, PriorSettings
from genomerit.errors import InputError
from genomerit.tasks.options.base import flag_of
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.options.sampling import ChainOptions, PriorOptions

_MOST_CLASSES = 16


def _refuse(names: Iterable[str], reason: str) -> None:
    for name in names:
        raise InputError(f"{flag_of(name)} {reason}.")


def sampler_from(options: FitOptions) -> Sampler:
    chains, priors = ChainOptions.given_in(options), PriorOptions.given_in(options)
    if options.solver != "auto":
        raise InputError(f"--solver is for --method gblup, and not {options.method}. Leave it out.")
    if options.relationships:
        raise InputError(f"--method {options.method} uses no relationship matrices. Leave out --relationships.")
    particular = {name for method in METHODS.values() for name in method.options} - set(METHODS[options.method].options)
    _refuse(particular & set(priors), f"does not apply to --method {options.method}")
    if options.variances is not None:
        _refuse(
            {"prior_heritability", "prior_df", "fixed_scale"} & set(priors), "has no use when --variances are given"
        )
    return Sampler(
        options.method, _priors(PriorSettings(**priors)), _plan(chains, options.max_iterations), options.seed
    )


def _priors(settings: PriorSettings) -> PriorSettings:
    if settings.null_share is not None and settings.null_share_prior:
        raise InputError("--null-share fixes the share and --null-share-prior has it sampled. Give one of them.")
    if settings.null_share == 1:
        raise InputError("--null-share 1 would leave no marker with an effect. Give less than 1.")
    if settings.null_share_prior is not None and len(settings.null_share_prior) != 2:
        raise InputError("--null-share-prior takes the two counts of a beta distribution, as in 1,1.")
    variances = settings.class_variances
    if not 2 <= len(variances) <= _MOST_CLASSES or any(low >= high for low, high in pairwise(variances)):
        raise InputError(f"--class-variances takes 2 to {_MOST_CLASSES} rising numbers, as in 0.0001,0.001,0.01.")
    if settings.class_prior is not None and len(settings.class_prior) != len(variances) + 1:
        raise InputError(
            f"--class-prior takes {len(variances) + 1} counts: one for the null class and one for each variance."
        )
    return settings


def _plan(given: dict[str, Any], max_iterations: int | None) -> Plan:
    given.pop("resume", None)
    rule = given.pop("burn_in", "auto")
    shrink = {name: given.pop(f"shrink_{name}") for name in ("threshold", "window") if f"shrink_{name}" in given}
    if rule != "shrink":
        _refuse((f"shrink_{name}" for name in shrink), "is for --burn-in shrink")
    burn_in: BurnIn = Shrink(**shrink) if rule == "shrink" else Automatic() if rule == "auto" else Fixed(rule)
    plan = Plan(**given, burn_in=burn_in, max_iterations=max_iterations)
    if rule == "shrink" and plan.chains == 1:
        raise InputError("--burn-in shrink compares chains, so it needs --chains 2 or more.")
    if plan.samples and plan.wait_for_null_share:
        raise InputError("--samples sets the length and --wait-for-null-share leaves it open. Give one of them.")
    least = FEWEST_DRAWS * plan.thin
    if plan.each is not None and plan.each < least:
        raise InputError(
            f"--samples must be at least {least * plan.chains:,}, so that each chain keeps {FEWEST_DRAWS} draws."
        )
    if plan.limit - plan.longest_burn_in < least:
        raise InputError(
            f"--max-iterations {plan.limit} leaves each chain fewer than {FEWEST_DRAWS} draws after burn-in. Raise it."
        )
    return plan
