"""Checks of the answers behind a row. A failure ends the run, since the speed of a wrong answer means nothing."""

import numpy as np
import torch

STANDARD_ERRORS = 5  # by which two estimates of one number may differ


def agree(what, found, expected, tolerance):
    if not abs(found - expected) <= tolerance:
        raise AssertionError(f"{what} is {found}, and should be within {tolerance} of {expected}")


def at_least(what, found, lowest):
    if not found >= lowest:
        raise AssertionError(f"{what} is {found}, and should be at least {lowest}")


def at_most(what, found, highest):
    if not found <= highest:
        raise AssertionError(f"{what} is {found}, and should be at most {highest}")


def accuracies(labels, species):
    """[sets], the share of particles that are labelled rightly, from labels and true species [sets, particles].

    A fit numbers its species as it likes, so each label stands for the true species that most of its particles have.
    """
    labels = torch.as_tensor(labels).cpu().numpy()
    species = torch.as_tensor(species).cpu().numpy()
    shares = []
    for found, true in zip(labels, species, strict=True):
        right = sum(np.bincount(true[found == label]).max() for label in np.unique(found))
        shares.append(right / len(found))
    return np.array(shares)


def equally_accurate(our_labels, their_labels, species, tolerance):
    """On the data sets that the peer fitted, which are the first of ours."""
    sets = len(their_labels)
    ours = accuracies(our_labels[:sets], species[:sets]).mean()
    theirs = accuracies(their_labels, species[:sets]).mean()
    agree("The peer's accuracy", theirs, ours, tolerance)
