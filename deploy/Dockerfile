# From the repository's root: docker build -f deploy/Dockerfile -t routingplane .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/routingplane UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
# The dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-cache --all-extras --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --no-cache --all-extras --no-editable

FROM python:3.11-slim
RUN useradd --system --create-home --home-dir /var/lib/routingplane routingplane
COPY --from=build /opt/routingplane /opt/routingplane
ENV PATH=/opt/routingplane/bin:$PATH ROUTINGPLANE_HOME=/var/lib/routingplane PYTHONUNBUFFERED=1
USER routingplane
WORKDIR /var/lib/routingplane
EXPOSE 8000
ENTRYPOINT ["routingplane"]
CMD ["serve", "--host", "0.0.0.0"]
