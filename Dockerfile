FROM condaforge/miniforge3 AS build
# pip's default build of torch brings several gigabytes of CUDA. conda-forge has the one for CPUs.
RUN conda create --yes --prefix /opt/shortlist python=3.11 pip pytorch-cpu=2.13
ENV PATH=/opt/shortlist/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY shortlist shortlist
RUN pip install ".[s3]"

FROM debian:bookworm-slim
COPY --from=build /opt/shortlist /opt/shortlist
RUN useradd --uid 10001 --create-home --home-dir /var/lib/shortlist shortlist
ENV PATH=/opt/shortlist/bin:$PATH \
    SHORTLIST_HOME=/var/lib/shortlist \
    NUMBA_CACHE_DIR=/var/lib/shortlist/compiled
USER 10001
WORKDIR /var/lib/shortlist
EXPOSE 8000
CMD ["shortlist", "serve", "--host", "0.0.0.0", "--port", "8000"]
