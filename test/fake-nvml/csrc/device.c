// Finding devices and reading their facts. A MIG device answers with its own UUID, name and memory.
#include <stdio.h>
#include <string.h>

#include "fake.h"

enum { NVIDIA_PCI_VENDOR = 0x10de, TOPOLOGY_SYSTEM = 50 };

struct memory {
	uint64_t total, free, used;
};

struct memory_v2 {
	unsigned version;
	uint64_t total, reserved, free, used;
};

struct pci {
	char short_address[16];
	unsigned domain, bus, slot, id, subsystem;
	char address[32];
};

static result fits(int length, unsigned size) { return (unsigned)length < size ? OK : INSUFFICIENT_SIZE; }

API result nvmlSystemGetDriverVersion(char *out, unsigned size) {
	unsigned count;
	result r = count_cards(__func__, &count);
	if (r != OK) return r;
	return fits(snprintf(out, size, "%s", read_driver().version), size);
}

API result nvmlDeviceGetCount(unsigned *count) { return count_cards(__func__, count); }
ALSO_AS(nvmlDeviceGetCount, v2);

API result nvmlDeviceGetHandleByIndex(unsigned index, handle *out) {
	unsigned count;
	result r = count_cards(__func__, &count);
	if (r != OK) return r;
	if (index >= count) return INVALID_ARGUMENT;
	*out = handle_at(index, WHOLE_CARD);
	return OK;
}
ALSO_AS(nvmlDeviceGetHandleByIndex, v2);

API result nvmlDeviceGetHandleByUUID(const char *uuid, handle *out) {
	unsigned count;
	result r = count_cards(__func__, &count);
	if (r != OK) return r;
	for (unsigned i = 0; i < count; i++) {
		LOAD(handle_at(i, WHOLE_CARD));
		for (int j = WHOLE_CARD; j < card.mig_count; j++) {
			if (strcmp(uuid, j == WHOLE_CARD ? card.uuid : card.migs[j].uuid) != 0) continue;
			*out = handle_at(i, j);
			return OK;
		}
	}
	return NOT_FOUND;
}

API result nvmlDeviceGetUUID(handle device, char *out, unsigned size) {
	LOAD(device);
	return fits(snprintf(out, size, "%s", device->mig == WHOLE_CARD ? card.uuid : card.migs[device->mig].uuid), size);
}

API result nvmlDeviceGetName(handle device, char *out, unsigned size) {
	LOAD(device);
	if (device->mig == WHOLE_CARD) return fits(snprintf(out, size, "%s", card.name), size);
	return fits(snprintf(out, size, "%s MIG %s", card.name, card.migs[device->mig].profile), size);
}

// Both versions hang under one name.
static result read_memory(handle device, struct memory_v2 *out) {
	struct card card;
	result r = read_card("nvmlDeviceGetMemoryInfo", device, &card);
	if (r != OK) return r;
	if (card.memory_unsupported) return NOT_SUPPORTED;
	bool whole = device->mig == WHOLE_CARD;
	out->total = (whole ? card.total : card.migs[device->mig].total) << 20;
	out->reserved = (whole ? card.reserved : 0) << 20;
	out->used = (whole ? card.used : card.migs[device->mig].used) << 20;
	out->free = out->total - out->reserved - out->used;
	return OK;
}

// The first version counts reserved memory as used.
API result nvmlDeviceGetMemoryInfo(handle device, struct memory *out) {
	struct memory_v2 m;
	result r = read_memory(device, &m);
	if (r == OK) *out = (struct memory){m.total, m.free, m.reserved + m.used};
	return r;
}

#ifndef OLD_DRIVER
API result nvmlDeviceGetMemoryInfo_v2(handle device, struct memory_v2 *out) {
	if (out->version != (sizeof *out | 2 << 24)) return ARGUMENT_VERSION_MISMATCH;
	return read_memory(device, out);
}
#endif

API result nvmlDeviceGetPciInfo(handle device, struct pci *out) {
	LOAD(device);
	*out = (struct pci){.domain = card.domain, .bus = card.bus, .slot = card.slot, .id = card.model << 16 | NVIDIA_PCI_VENDOR};
	snprintf(out->short_address, sizeof out->short_address, "%04X:%02X:%02X.%X", card.domain, card.bus, card.slot, card.function);
	snprintf(out->address, sizeof out->address, "%08X:%02X:%02X.%X", card.domain, card.bus, card.slot, card.function);
	return OK;
}
ALSO_AS(nvmlDeviceGetPciInfo, v2);
ALSO_AS(nvmlDeviceGetPciInfo, v3);

API result nvmlDeviceGetIndex(handle device, unsigned *out) {
	LOAD(device);
	*out = device->card;
	return OK;
}

API result nvmlDeviceGetMinorNumber(handle device, unsigned *out) {
	LOAD(device);
	*out = device->card;
	return OK;
}

API result nvmlDeviceGetCudaComputeCapability(handle device, int *major, int *minor) {
	LOAD(device);
	*major = 8;
	*minor = 0;
	return OK;
}

// All cards are equally far apart, and none has NVLink.
API result nvmlDeviceGetTopologyCommonAncestor(handle a, handle b, int *level) {
	LOAD(a);
	*level = TOPOLOGY_SYSTEM;
	return OK;
}

API result nvmlDeviceGetNvLinkState(handle device, unsigned link, int *active) { return NOT_SUPPORTED; }
