// What the stand-in's source files share. The numbers and layouts are NVML's ABI.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define API __attribute__((visibility("default")))
// Callers pick the newest version of a function that the library has.
#define ALSO_AS(name, version) API __typeof__(name) name##_##version __attribute__((alias(#name)))

typedef enum {
	OK = 0,
	UNINITIALIZED = 1,
	INVALID_ARGUMENT = 2,
	NOT_SUPPORTED = 3,
	NO_PERMISSION = 4,
	NOT_FOUND = 6,
	INSUFFICIENT_SIZE = 7,
	DRIVER_NOT_LOADED = 9,
	TIMEOUT = 10,
	GPU_IS_LOST = 15,
	OPERATING_SYSTEM = 17,
	ARGUMENT_VERSION_MISMATCH = 25,
	UNKNOWN = 999,
} result;

enum { MAX_CARDS = 32, MAX_MIGS = 7, MAX_PROCESSES = 256, WHOLE_CARD = -1, POLL_MS = 5 };

struct mig {
	char uuid[96], profile[32];
	unsigned kind, slices; // kind is NVML's number for the GPU instance profile
	uint64_t total, used;  // MiB
};

struct card {
	char uuid[96], name[96];
	unsigned domain, bus, slot, function, model, memory_unsupported, lost, xid, busy, processes_fail, limits_unsupported;
	uint64_t total, reserved, used; // MiB
	int mig_count;
	struct mig migs[MAX_MIGS];
};

struct process {
	int card, mig; // its position
	unsigned pid, lists, busy, encoder;
	int64_t mib; // below 0 for no figure
};

// A handle names a position, so it outlives a rewrite of the file. The handle of a MIG device
// also serves as that of its GPU instance and its compute instance.
typedef const struct position {
	int card, mig;
} *handle;

handle handle_at(int card, int mig);

// Each of these reads the file again, and first blocks for as long as it says that `call` hangs.
result count_cards(const char *call, unsigned *count);
result read_card(const char *call, handle device, struct card *card);

// read_processes copies those of a device, as of the last read of the file, and returns their number.
unsigned read_processes(handle device, struct process out[MAX_PROCESSES]);

struct driver {
	char version[32];
};

// read_driver returns the driver, as of the last read of the file.
struct driver read_driver(void);

// LOAD declares `card`, a private copy of the device's card, or returns why there is none.
#define LOAD(device)                                               \
	struct card card;                                          \
	do {                                                       \
		result loaded = read_card(__func__, device, &card); \
		if (loaded != OK) return loaded;                   \
	} while (0)

// LOAD_MIG also declares `mig`, and refuses a whole card.
#define LOAD_MIG(device)                                            \
	LOAD(device);                                               \
	if ((device)->mig == WHOLE_CARD) return NOT_SUPPORTED;      \
	__attribute__((unused)) const struct mig *mig = &card.migs[(device)->mig]
