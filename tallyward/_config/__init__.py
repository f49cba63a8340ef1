"""`tallyward.toml`: what it may say, and a message for each way to get it wrong.

A limit that is silently ignored is worse than none, so every key must be known and must have an effect.
"""

from tallyward._config.agents import AgentConfig
from tallyward._config.boards import BoardRule
from tallyward._config.file import FILE_NAME, MAX_CONFIG, Config, load_config, read_config
from tallyward._config.loops import Ladder
from tallyward._config.mqtt import MqttConfig

__all__ = [
    "FILE_NAME",
    "MAX_CONFIG",
    "AgentConfig",
    "BoardRule",
    "Config",
    "Ladder",
    "MqttConfig",
    "load_config",
    "read_config",
]
