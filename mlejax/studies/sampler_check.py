"""A user's sampler, checked against the density by Bartlett's identities at the truth."""

import numpy as np

from mlejax.compose.building import latent_of
from mlejax.errors import ModelError, listing
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Layout, Values
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.replication.replicates import Replicates
from mlejax.solving.solution import Outcome

_MOST_REPLICATES = 1024
_MOST_DRAWS = 2**24
_ALARM = 6.0  # standard errors


def check_any_sampler(replicates: Replicates, truth: Values, fixed: Values) -> None:
    """If a user wrote the one that draws these. A censored model's is checked on values that are all seen."""
    model, design, seed = replicates.model, replicates.design, replicates.seed
    if parts := model.parts:
        for name, part in parts.models.items():
            _check_part(part, design.part(name), parts.own(name, truth), parts.own(name, fixed), seed)
    else:
        _check_part(model, design, truth, fixed, seed, None if model.observation else replicates)


def _check_part(
    model: Model, design: Data, truth: Values, fixed: Values, seed: int, replicates: Replicates | None = None
) -> None:
    latent = latent_of(model)
    if latent.trusts_sampler or not (latent.sample or latent.quantile) or model.counts:
        return
    true_free = Layout.of(model.params, fixed).free(truth)
    # The identities hold only inside the domain, and for the model that is fitted.
    is_true = all(np.all(np.isnan(fixed[name]) | (fixed[name] == truth[name])) for name in fixed)
    if is_true and len(true_free) and np.isfinite(true_free).all():
        _check_sampler(replicates or Replicates.of(latent, design, truth, fixed, seed), true_free)


def _check_sampler(replicates: Replicates, truth: np.ndarray) -> None:
    """The score must have mean zero, and the information as its variance."""
    model, rows = replicates.model, replicates.design.rows or 1
    role = "sample" if model.sample else "quantile"
    scores, curvatures = [], []
    for indices in replicates.batches(int(np.clip(_MOST_DRAWS // rows, 64, _MOST_REPLICATES))):
        responses, _ = replicates.draw(indices)
        fitter = Fitter(replicates.problem, responses, replicates.plan, "newton", np.arange(len(indices)))
        solution = fitter.evaluate(np.tile(truth, (len(indices), 1)))
        drawn = np.asarray(responses)[: len(indices)]
        is_finite = np.isfinite(drawn).reshape(len(drawn), -1).all(axis=1)
        if model.support is not None and not model.support.contains(drawn[is_finite]).all():
            raise ModelError(
                f"{role} drew values outside the support {model.support}. Correct one or the other."
            )
        finite = solution.outcome != Outcome.BAD_START
        scores.append(solution.score[finite])
        curvatures.append(solution.curvature[finite])
    score, curvature = np.concatenate(scores), np.concatenate(curvatures)
    if not len(score):
        raise ModelError(
            f"No data set that {role} drew has a finite log-likelihood and derivatives at the true values. "
            f"Check that {role} and logpdf describe one distribution."
        )

    with np.errstate(all="ignore"):
        variance, information = score.var(axis=0), curvature.mean(axis=0)
        # A constant score comes from an end of the support that is a parameter, where no identity holds.
        varies = variance > 1e-12 * np.mean(score**2, axis=0)
        off_centre = varies & (
            score.mean(axis=0) ** 2 * len(score) > _ALARM**2 * np.maximum(variance, information)
        )
        excess = score**2 - curvature
        near_normal = np.mean((score - score.mean(axis=0)) ** 4, axis=0) < 4.5 * variance**2  # else too noisy
        excess_error = np.maximum(excess.std(axis=0), np.abs(information)) / np.sqrt(len(score))
        misspread = varies & near_normal & (np.abs(excess.mean(axis=0)) > _ALARM * excess_error)

    owners = replicates.problem.layout.owners
    if off_centre.any():
        fault = f"the score for {listing(owners(off_centre))} does not have mean zero"
    elif misspread.any():
        ratio = (variance / information)[misspread][0]
        fault = (
            f"the score for {listing(owners(misspread))} has {ratio:.2f} times the variance that it should"
        )
    else:
        return
    raise ModelError(
        f"{role} does not draw from the distribution that logpdf describes: at the true values, {fault}. "
        "Check that they use one parameterisation (a rate or a scale, a variance or a standard deviation). "
        "Prefer ml.variates to jax.random.poisson, which is wrong at large means. With a support and no "
        f"{role}, the model is simulated from its density."
    )
