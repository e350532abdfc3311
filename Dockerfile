FROM python:3.11-slim AS build
RUN python -m venv /opt/shortlist
ENV PATH=/opt/shortlist/bin:$PATH PIP_NO_CACHE_DIR=1
# The default build of torch brings several gigabytes of CUDA.
RUN pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY shortlist shortlist
RUN pip install ".[s3]"

FROM python:3.11-slim
COPY --from=build /opt/shortlist /opt/shortlist
RUN useradd --uid 10001 --create-home --home-dir /var/lib/shortlist shortlist
ENV PATH=/opt/shortlist/bin:$PATH \
    SHORTLIST_HOME=/var/lib/shortlist \
    NUMBA_CACHE_DIR=/var/lib/shortlist/compiled
USER 10001
WORKDIR /var/lib/shortlist
EXPOSE 8000
CMD ["shortlist", "serve", "--host", "0.0.0.0", "--port", "8000"]
