# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t holue:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t holue:cuda .
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    HF_HOME=/var/lib/holue/models XDG_CACHE_HOME=/var/lib/holue/cache HOME=/tmp \
    HOLUE_HOME=/var/lib/holue/data HOLUE_LOG_FORMAT=json
# numba's code is made for one processor, so a container compiles its own, as whichever user it is.
ENV NUMBA_CACHE_DIR=/tmp/numba
RUN useradd --uid 10001 --no-create-home holue && install -d -o holue /var/lib/holue
COPY deploy/constraints.txt /src/

# torch's Linux wheel brings CUDA's libraries with it, and the host brings the driver. To leave
# those gigabytes out of the CPU image, give pip an index of CPU builds: --build-arg TORCH_INDEX=URL
FROM base AS cpu-libraries
ARG TORCH_INDEX=
RUN pip install ${TORCH_INDEX:+--no-deps --index-url "$TORCH_INDEX"} -c /src/constraints.txt torch

# Triton compiles a small launcher when it first runs.
FROM base AS cuda-libraries
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN pip install -c /src/constraints.txt torch

FROM cuda-libraries AS cuda
ENV HOLUE_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver's libraries here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY . /src
RUN pip install -c /src/constraints.txt '/src[all]'
USER 10001
WORKDIR /var/lib/holue
RUN python -c "from holue.encoder import DEFAULT_BACKBONE as name, files; files.find_backbone(name)"
ENTRYPOINT ["holue"]
CMD ["run"]

FROM cpu-libraries AS cpu
ENV HOLUE_DEVICE=cpu
COPY . /src
RUN pip install -c /src/constraints.txt '/src[all]'
USER 10001
WORKDIR /var/lib/holue
# The default model and its ONNX graph go into the image, so a container starts with no network.
RUN python -c "from holue.encoder import DEFAULT_BACKBONE as name, encoder, files; encoder.Encoder(files.find_backbone(name), 'cpu')"
ENTRYPOINT ["holue"]
CMD ["run"]
