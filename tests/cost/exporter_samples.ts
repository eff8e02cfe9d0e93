// Lines with the labels of NVIDIA's DCGM exporter and AMD's device metrics exporter.
export function formatDcgmLine(name: string, gpu: number, value: number, labels = ""): string {
  return `DCGM_FI_DEV_${name}{gpu="${gpu}",UUID="GPU-0000000${gpu}-1111-2222-3333-444444444444",` +
    `pci_bus_id="00000000:1${gpu}:00.0",device="nvidia${gpu}",modelName="NVIDIA H100 80GB HBM3"` +
    `${labels},hostname="node-1"} ${value}\n`;
}

export function formatAmdLine(name: string, gpu: number, value: number, partition = "0"): string {
  return `${name}{card_model="102-G30211-0C",gpu_compute_partition_type="cpx",gpu_id="${gpu}",` +
    `gpu_partition_id="${partition}",hostname="node-1",serial_number="69224700"} ` +
    `${value.toExponential()}\n`;
}

export function formatEnergyCounters(joulesByGpu: number[]): string {
  return "# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter\n" +
    joulesByGpu.map((joules, gpu) => formatDcgmLine("TOTAL_ENERGY_CONSUMPTION", gpu, joules * 1000))
      .join("");
}
