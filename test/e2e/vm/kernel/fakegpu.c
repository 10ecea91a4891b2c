// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
// A stand-in for the memory of four cards of 16 GiB. Writing a number to a card's device allocates that many
// bytes until the file is closed. That fails above a dmem.max, but not above the card's size.
#include <linux/cgroup_dmem.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mutex.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

struct card {
	const char *node;
	// Only a DRM card has an address, and reports in fdinfo.
	const char *address;
	const char *region_name;
	struct dmem_cgroup_region *region;
	struct miscdevice device;
};

// The regions are named as xe, amdgpu and NVIDIA's driver name theirs.
static struct card cards[] = {
	{ "dri/renderD128", "0000:03:00.0", "drm/0000:03:00.0/vram0" },
	{ "dri/renderD129", "0000:04:00.0", "drm/0000:04:00.0/vram" },
	{ "nvidia0", NULL, "nvidia/00000000:01:00.0/vidmem" },
	{ "nvidia1", NULL, "nvidia/00000000:02:00.0/vidmem" },
};

struct charge {
	struct dmem_cgroup_pool_state *pool;
	u64 bytes;
	struct charge *next;
};

// A client is one open of a card.
struct client {
	struct card *card;
	int id;
	u64 bytes;
	struct charge *charges;
};

static DEFINE_MUTEX(lock);
static atomic_t clients;

static int gpu_open(struct inode *inode, struct file *file)
{
	struct client *client = kzalloc(sizeof(*client), GFP_KERNEL);

	if (!client)
		return -ENOMEM;
	client->card = container_of(file->private_data, struct card, device);
	client->id = atomic_inc_return(&clients);
	file->private_data = client;
	return 0;
}

static ssize_t gpu_write(struct file *file, const char __user *text, size_t length, loff_t *offset)
{
	struct client *client = file->private_data;
	struct charge *charge = kzalloc(sizeof(*charge), GFP_KERNEL);
	int err = charge ? kstrtoull_from_user(text, length, 0, &charge->bytes) : -ENOMEM;

	// A charge that fails counts for a moment, and must not make another fail.
	guard(mutex)(&lock);
	if (!err)
		err = dmem_cgroup_try_charge(client->card->region, charge->bytes, &charge->pool, NULL);
	if (err) {
		kfree(charge);
		return err == -EAGAIN ? -ENOMEM : err;
	}
	charge->next = client->charges;
	client->charges = charge;
	client->bytes += charge->bytes;
	return length;
}

static int gpu_release(struct inode *inode, struct file *file)
{
	struct client *client = file->private_data;

	for (struct charge *charge = client->charges, *next; charge; charge = next) {
		next = charge->next;
		dmem_cgroup_uncharge(charge->pool, charge->bytes);
		kfree(charge);
	}
	kfree(client);
	return 0;
}

static void gpu_show_fdinfo(struct seq_file *out, struct file *file)
{
	struct client *client = file->private_data;

	if (client->card->address)
		seq_printf(out, "drm-pdev:\t%s\ndrm-client-id:\t%d\ndrm-resident-vram0:\t%llu\ndrm-shared-vram0:\t0\n",
			   client->card->address, client->id, client->bytes);
}

static const struct file_operations operations = {
	.open = gpu_open, .write = gpu_write, .release = gpu_release, .show_fdinfo = gpu_show_fdinfo,
};

static int __init gpu_init(void)
{
	for (int i = 0; i < ARRAY_SIZE(cards); i++) {
		struct card *card = &cards[i];
		int err;

		card->region = dmem_cgroup_register_region(&(struct dmem_cgroup_init){ .size = 16ULL << 30 }, "%s", card->region_name);
		if (IS_ERR(card->region))
			return PTR_ERR(card->region);
		card->device = (struct miscdevice){
			.minor = 240 + i, .name = kbasename(card->node), .nodename = card->node, .mode = 0666, .fops = &operations,
		};
		err = misc_register(&card->device);
		if (err)
			return err;
	}
	return 0;
}
device_initcall(gpu_init);
