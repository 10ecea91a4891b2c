package store

import (
	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/api/stored"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// This file converts between the proxy's types, which may change, and the stored formats, which may not.

func toFile(r Record) stored.DRAFile {
	return stored.DRAFile{
		Version:      stored.DRAVersion,
		Devices:      convertAll(r.Devices, toDevice),
		Claim:        toClaim(r.Claim),
		CDINames:     r.CDINames,
		Spec:         r.Spec,
		SpecRestored: r.SpecRestored,
	}
}

func fromFile(f stored.DRAFile) Record {
	return Record{
		Devices:      convertAll(f.Devices, fromDevice),
		Claim:        fromClaim(f.Claim),
		CDINames:     f.CDINames,
		Spec:         f.Spec,
		SpecRestored: f.SpecRestored,
	}
}

func toDevice(d pool.Device) stored.Device {
	return stored.Device{
		Name:     d.Name,
		Resource: d.Resource,
		ID:       d.ID,
		Offer:    toOffer(d.Offer),
		Share:    d.Share,
		SizeMiB:  d.SizeMiB,
		Facts:    toFacts(d.Facts),
		NUMA:     d.NUMA,
	}
}

func fromDevice(d stored.Device) pool.Device {
	return pool.Device{
		Name:     d.Name,
		Resource: d.Resource,
		ID:       d.ID,
		Offer:    fromOffer(d.Offer),
		Share:    d.Share,
		SizeMiB:  d.SizeMiB,
		Facts:    fromFacts(d.Facts),
		NUMA:     d.NUMA,
	}
}

func toOffer(o config.Offer) stored.Offer {
	return stored.Offer{
		Name:               o.Name,
		Replicas:           o.Replicas,
		ReplicasLabel:      o.ReplicasLabel,
		MemoryUnitMiB:      o.MemoryUnitMiB,
		ReplicaMemoryMiB:   o.ReplicaMemoryMiB,
		Packed:             o.Packed,
		MaxPerContainer:    o.MaxPerContainer,
		RequireDistinct:    o.RequireDistinct,
		Env:                o.Env,
		DRA:                o.DRA,
		KillOveruse:        o.KillOveruse,
		ReclaimOveruse:     o.ReclaimOveruse,
		MemoryLimitPercent: o.MemoryLimitPercent,
		MemoryOverheadMiB:  o.MemoryOverheadMiB,
	}
}

func fromOffer(o stored.Offer) config.Offer {
	return config.Offer{
		Name:               o.Name,
		Replicas:           o.Replicas,
		ReplicasLabel:      o.ReplicasLabel,
		MemoryUnitMiB:      o.MemoryUnitMiB,
		ReplicaMemoryMiB:   o.ReplicaMemoryMiB,
		Packed:             o.Packed,
		MaxPerContainer:    o.MaxPerContainer,
		RequireDistinct:    o.RequireDistinct,
		Env:                o.Env,
		DRA:                o.DRA,
		KillOveruse:        o.KillOveruse,
		ReclaimOveruse:     o.ReclaimOveruse,
		MemoryLimitPercent: o.MemoryLimitPercent,
		MemoryOverheadMiB:  o.MemoryOverheadMiB,
	}
}

func toFacts(f rename.Facts) stored.Facts {
	return stored.Facts{
		Index:      f.Index,
		Product:    f.Product,
		MemoryMiB:  f.MemoryMiB,
		PCIModel:   f.PCIModel,
		PCIAddress: f.PCIAddress,
		Parent:     f.Parent,
		MIGIndex:   f.MIGIndex,
		MIGProfile: f.MIGProfile,
	}
}

func fromFacts(f stored.Facts) rename.Facts {
	return rename.Facts{
		Index:      f.Index,
		Product:    f.Product,
		MemoryMiB:  f.MemoryMiB,
		PCIModel:   f.PCIModel,
		PCIAddress: f.PCIAddress,
		Parent:     f.Parent,
		MIGIndex:   f.MIGIndex,
		MIGProfile: f.MIGProfile,
	}
}

func toClaim(c pool.Claim) stored.Claim {
	return stored.Claim{Name: c.Name, Pod: c.Pod, PodUID: c.PodUID, Uses: convertAll(c.Uses, toUse)}
}

func fromClaim(c stored.Claim) pool.Claim {
	return pool.Claim{Name: c.Name, Pod: c.Pod, PodUID: c.PodUID, Uses: convertAll(c.Uses, fromUse)}
}

func toUse(u pool.Use) stored.Use {
	return stored.Use{
		Request:      u.Request,
		Device:       u.Device,
		MemoryMiB:    u.MemoryMiB,
		Admin:        u.Admin,
		ShareKiB:     u.ShareKiB,
		LimitPercent: u.Limit.Percent,
		LimitMethod:  string(u.Limit.Method),
	}
}

func fromUse(u stored.Use) pool.Use {
	return pool.Use{
		Request:   u.Request,
		Device:    u.Device,
		MemoryMiB: u.MemoryMiB,
		Admin:     u.Admin,
		ShareKiB:  u.ShareKiB,
		Limit:     containerenv.Limit{Percent: u.LimitPercent, Method: containerenv.LimitMethod(u.LimitMethod)},
	}
}

// convertAll keeps a nil slice nil, since that is stored as null and an empty one as [].
func convertAll[From, To any](all []From, convert func(From) To) []To {
	if all == nil {
		return nil
	}
	converted := make([]To, len(all))
	for i, one := range all {
		converted[i] = convert(one)
	}
	return converted
}
