"""The Compose file, Helm chart and Dockerfile. The first two are parsed by their own tools."""

import os
import re
import subprocess

import pytest
import yaml

from negcal_assets_tests.servers import DEPLOY_DIRECTORY, find_executable

COMPOSE_VARIABLES = {"REDIS_PASSWORD": "one", "POSTGRES_PASSWORD": "two", "NEGCAL_DATA": "/inputs"}


def run_compose_config(variables):
    options = ["-f", DEPLOY_DIRECTORY / "compose.yaml", "--profile", "gpu"]
    command = [find_executable("docker-compose"), *options, "config"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def run_helm(*args):
    chart_args = [DEPLOY_DIRECTORY / "helm", "--set", "image=negcal:test"]
    command = [find_executable("helm"), *args, *chart_args]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_compose_publishes_only_the_ui_and_only_on_loopback():
    process = run_compose_config(COMPOSE_VARIABLES)
    assert process.returncode == 0, process.stderr
    services = yaml.safe_load(process.stdout)["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert [(port.get("host_ip"), port["target"]) for port in ports] == [("127.0.0.1", 3000)]
    assert not any(service.get("network_mode") == "host" for service in services)


@pytest.mark.parametrize("missing_variable", COMPOSE_VARIABLES)
def test_compose_has_no_default_password_or_data_directory(missing_variable):
    process = run_compose_config(
        {name: value for name, value in COMPOSE_VARIABLES.items() if name != missing_variable}
    )
    assert process.returncode != 0 and missing_variable in process.stderr


def test_chart_exposes_no_port_and_requests_a_gpu_only_for_the_gpu_worker():
    run_helm("lint", "--strict")
    manifests = list(yaml.safe_load_all(run_helm("template", "negcal")))
    kinds = {manifest["kind"] for manifest in manifests}
    assert kinds == {"Deployment", "PersistentVolumeClaim", "ServiceAccount"}
    resources_by_command = {
        " ".join(container["command"]): str(container["resources"])
        for manifest in manifests
        if manifest["kind"] == "Deployment"
        for container in manifest["spec"]["template"]["spec"]["containers"]
    }
    assert re.findall(r"-h (\S+)", " ".join(resources_by_command)) == ["127.0.0.1"] * 2
    gpu_commands = [
        command
        for command, resources in resources_by_command.items()
        if "nvidia.com/gpu" in resources
    ]
    assert gpu_commands == ["negcal worker gpu --steps 1"]


def test_dockerfile_copies_exactly_the_paths_that_dockerignore_allows():
    lines = (DEPLOY_DIRECTORY / "Dockerfile").read_text().splitlines()
    copies = [line.split() for line in lines if line.startswith("COPY") and "--from" not in line]
    sources = {token for tokens in copies for token in tokens[1:-1] if not token.startswith("--")}
    rules = (DEPLOY_DIRECTORY.parent / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert sources == {rule[1:] for rule in rules if rule.startswith("!")}
    assert all((DEPLOY_DIRECTORY.parent / source).exists() for source in sources)
