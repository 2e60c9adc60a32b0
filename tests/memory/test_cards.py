import pytest

from dataprep import DataprepError
from dataprep.memory.cards import GIB, card, count


@pytest.mark.parametrize(
    ("gpu", "gibibytes", "capability"),
    [
        ("24GiB", 24, 86),
        ("24 GB", 24, 86),
        ("24GiB sm89", 24, 89),
        ("512MiB", 0.5, 60),
        ("16GB", 16, 60),
        ("NVIDIA GeForce RTX 3090", 23.55, 86),
        ("2x3090", 23.55, 86),
        ("2 x 24GB", 24, 86),
        ("rtx4070-ti", 11.5, 89),
        ("A100 80GB", 79.15, 80),
        ("3080 12GB", 11.5, 86),
        ("A10G", 22.06, 86),
        ("Tesla T4", 14.56, 75),
        ("3050 ti", 3.67, 86),
        ("NVIDIA GeForce RTX 3050 Ti Laptop GPU", 3.67, 86),
        ("RTX 3060 12GB", 11.61, 86),
        ("4090 laptop", 15.45, 89),
        ("GTX 1080 Ti", 10.75, 61),
        ("Tesla V100-SXM2-32GB", 31.73, 70),
    ],
)
def test_cards_as_people_type_them(gpu, gibibytes, capability):
    assert card(gpu)[:2] == (int(gibibytes * GIB), capability)


def test_a_name_with_several_sizes_is_taken_at_its_smallest():
    assert card("RTX 4060 Ti").capacity == int(7.5 * GIB)
    assert 'smallest, 8 GB. For another, write --gpu "4060ti 16GB"' in card("RTX 4060 Ti").size_note
    assert card("4060ti 16GB") == (int(15.56 * GIB), 89, "", "")


def test_a_count_is_not_part_of_the_name():
    assert [count(gpu) for gpu in ("2x3090", "4 × T4", "3090")] == [2, 4, None]
    with pytest.raises(DataprepError, match="no card that dataprep knows"):
        card("2xVoodoo")


@pytest.mark.parametrize(
    ("gpu", "gibibytes", "capability", "gpus"),
    [
        ("GPU T4 x2", 14.56, 75, 2),
        ("GTX 1650 Max-Q", 3.67, 75, None),
        ("RTX A4000 Laptop GPU", 7.5, 86, None),
        ("3060 6GB", 5.78, 86, None),
        ("Quadro RTX 8000 48GB", 48, 70, None),
    ],
)
def test_a_namesake_or_an_unknown_name_gains_nothing(gpu, gibibytes, capability, gpus):
    assert card(gpu)[:2] == (int(gibibytes * GIB), capability)
    assert count(gpu) == gpus
