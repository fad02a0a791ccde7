"""Run by lerobot's Python: what does lerobot-train make of each altered dataset, beside its original?

It takes a JSON list of [altered, original] folders, each pair with the episodes to train on if those are not all.
It writes why each is harmed, or null, to a second file.
"""

import functools
import json
import sys
from pathlib import Path

import torch
from lerobot.configs.default import DatasetConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.configs.types import FeatureType, NormalizationMode
from lerobot.datasets.factory import make_dataset
from lerobot.datasets.sampler import EpisodeAwareSampler
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.processor_act import make_act_pre_post_processors
from lerobot.utils.feature_utils import dataset_to_policy_features
from lerobot.utils.logging_utils import MetricsTracker

FAR = 4
"""Normalised values that are moved by this much, or shrunk by this factor, are wrong."""


def collate(items):
    """torch goes by a batch's first item, and in a shuffled run each item is the first at some time."""
    for item in items:
        torch.utils.data.default_collate([item])
    return torch.utils.data.default_collate(items)


def epoch(root, *episodes):
    """The steps of lerobot-train up to the policy: what that is told, one epoch, and the epoch normalised both ways."""
    policy = ACTConfig(chunk_size=3, n_action_steps=3, device="cpu", push_to_hub=False)
    source = DatasetConfig("local/arm", root=root, episodes=list(episodes) or None)
    dataset = make_dataset(TrainPipelineConfig(dataset=source, policy=policy))
    meta = dataset.meta
    features = dataset_to_policy_features(meta.features)
    policy.output_features = {key: each for key, each in features.items() if each.type is FeatureType.ACTION}
    policy.input_features = {key: each for key, each in features.items() if key not in policy.output_features}
    sampler = EpisodeAwareSampler(
        meta.episodes["dataset_from_index"],
        meta.episodes["dataset_to_index"],
        episode_indices_to_use=dataset.episodes,
        absolute_to_relative_idx=dataset.absolute_to_relative_idx,
    )
    MetricsTracker(1, dataset.num_frames, dataset.num_episodes, {}).step()
    [batch] = torch.utils.data.DataLoader(dataset, len(sampler), sampler=sampler, collate_fn=collate)
    for key in meta.camera_keys:
        if batch[key].dtype == torch.uint8:
            batch[key] = batch[key] / 255
    normalised = {}
    for mode in (NormalizationMode.MEAN_STD, NormalizationMode.MIN_MAX):  # Those of ACT and of Diffusion Policy.
        policy.normalization_mapping |= {"STATE": mode, "ACTION": mode}
        processed = make_act_pre_post_processors(policy, meta.stats)[0](dict(batch))
        normalised |= {(key, mode.value): processed[key] for key in features}
    told = {"fps": meta.fps} | {key: tuple(each.shape) for key, each in features.items()}
    return told, batch["task"], {key: batch[key] for key in (*features, "action_is_pad")}, normalised


original_epoch = functools.cache(epoch)


def harm(altered, original, *episodes):
    right_told, right_tasks, right_values, right_normalised = original_epoch(original, *episodes)
    try:
        told, tasks, values, normalised = epoch(altered, *episodes)
    except Exception as error:
        return f"stops with {error!r} from {error.__cause__!r}"[:300]
    if told != right_told:
        return f"the policy is built for {told}"
    if list(tasks) != list(right_tasks):
        return "other tasks"
    for key, right in right_values.items():
        blur = 0.02 if "images" in key else 0
        if values[key].shape != right.shape or not (values[key].double() - right.double()).abs().max() <= blur:
            return f"other values of {key}"
    for key, right in right_normalised.items():
        found = normalised[key]
        if found.shape != right.shape or not (found - right).abs().max() < FAR:
            return f"{key} is normalised wrongly"
        if (found.std(0) * FAR < right.std(0)).any() and "images" not in key[0]:
            return f"{key} is flattened"
    return None


if __name__ == "__main__":
    torch.set_num_threads(1)
    pairs = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([harm(*pair) for pair in pairs]))
