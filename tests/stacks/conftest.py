import pytest

from support.shops import Shop, command_of


@pytest.fixture
def start_shop(root, start_command, tmp_path):
    return lambda runtime: Shop(start_command(*command_of(runtime, tmp_path)))
