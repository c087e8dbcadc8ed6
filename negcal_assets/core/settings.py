"""The parameters of the method. The defaults are the paper's values."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _validate_class_ratio(value: float) -> float:
    if not (0.05 <= value < 1 or value in range(2, 21)):
        raise ValueError(
            "class_ratios: each value (negatives per positive) must be an integer in [2, 20] or "
            f"a float in [0.05, 1); got {value:g}."
        )
    return value


ClassRatio = Annotated[float, AfterValidator(_validate_class_ratio)]


class Settings(BaseModel):
    """The numeric and boolean parameters of a study. Each field is a key of the study file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: int = Field(7, ge=0)
    min_pairs: int = Field(400, ge=10)
    window_width: int = Field(101, ge=11, le=2001)
    min_spacing: int = Field(0, ge=0)
    strand_from_annotation: bool = False
    clearance: int = Field(500, ge=0, le=10**7)
    gc_tolerance: float = Field(0.05, gt=0, le=1)
    gc_strict_draws: int = Field(25, ge=0, le=10_000)
    gc_draws: int = Field(40, ge=1, le=10_000)
    dinuc_pool_min: int = Field(1500, ge=1, le=10**6)
    dinuc_pool_factor: int = Field(8, ge=1, le=1000)
    bootstrap_draws: int = Field(4000, ge=100, le=10**5)

    # Parameters of the controls.
    max_baseline_order: int = Field(4, ge=2, le=5)
    ladder_max_k: int = Field(6, ge=2, le=6)
    ladder_step: int = Field(4, ge=1)
    class_ratios: list[ClassRatio] = Field([2.0, 4.0, 0.5])
    negative_draws: int = Field(5, ge=2, le=100)
    placebos: int = Field(20, ge=1, le=1000)
    min_tpm: float = Field(1.0, gt=0)
    centring_datasets: int = Field(10, ge=1)
    centring_shift: int = Field(25, ge=1, le=1000)
    fold_maps: int = Field(3, ge=1, le=20)

    def get_values(self, *names: str) -> dict[str, Any]:
        """Return the values of the fields `names`, by name."""
        return {name: getattr(self, name) for name in names}
