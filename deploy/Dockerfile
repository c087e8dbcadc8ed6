# One image for every role. From the checkout: docker build -f deploy/Dockerfile -t negcal .
FROM python:3.14-bookworm AS build
WORKDIR /source
COPY LICENSE README.md constraints.txt pyproject.toml ./
COPY negcal_assets negcal_assets
COPY resources resources
# On x86-64, torch's wheel bundles the CUDA libraries.
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir -c constraints.txt ".[neural,gcp,cluster]"

FROM python:3.14-slim-bookworm
RUN useradd --create-home --uid 1000 negcal \
    && install -d -o negcal -g negcal /shared
COPY --from=build /opt/venv /opt/venv
COPY --chown=negcal:negcal deploy/instance /opt/instance
# GKE mounts the GPU's driver under /usr/local/nvidia.
ENV PATH=/opt/venv/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    DAGSTER_HOME=/opt/instance \
    NEGCAL_RUN=/shared/run \
    NEGCAL_CACHE=/shared/cache \
    HF_HOME=/shared/cache/models \
    NUMBA_CACHE_DIR=/tmp/numba \
    OPENBLAS_NUM_THREADS=1
USER 1000
WORKDIR /opt/instance
CMD ["negcal", "worker", "cpu"]
