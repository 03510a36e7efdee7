"""A model's settings in the form that BasicTS takes as `model_config`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from basicts.configs import BasicTSModelConfig

from sensorcast.launcher.dataset import open_task
from sensorcast.models.building import sized_config


class ModelConfig(BasicTSModelConfig):
    """The base of each model's config class. Its keywords are those of `MODEL.PARAM`, which the model checks.

    Args:
        input_len, output_len: BasicTS fills these in from its own config, if that has them.
        num_features: the number of series, under BasicTS's name for it.
    """

    arch: ClassVar[Any]
    series_key: ClassVar[str]  # the model's own name for the number of series

    def __init__(
        self,
        input_len: int | None = None,
        output_len: int | None = None,
        num_features: int | None = None,
        **settings: Any,
    ) -> None:
        # EasyDict's constructor is not called, since it would copy this class's attributes into the settings.
        sizes = {"input_len": input_len, "output_len": output_len, self.series_key: num_features}
        self.update({name: size for name, size in sizes.items() if size is not None} | settings)

    @classmethod
    def like(cls, config: str | Path, changes: Mapping[str, Any] | None = None, **settings: Any) -> "ModelConfig":
        """The settings that one of our configs gives this model, with the sizes of its data.

        Args:
            config: a config file, or a shipped config such as `STID/PEMS08_plus`.
            changes: dotted keys, as for `--set`.
            settings: in place of those in its `MODEL.PARAM`.
        """
        task = open_task(config, changes)
        return cls(**sized_config(cls.arch, task.config.MODEL.PARAM | settings, task.shape))
