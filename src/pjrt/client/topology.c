// Descriptions of the client's devices, one by one and as a whole.
#include "pjrt/client/client.h"

void pjrt_topology_initialize(PJRT_Client *client) {
  PJRT_TopologyDescription *topology = &client->topology;
  topology->client = client;
  topology->descriptions = PJRT_NEW(PJRT_DeviceDescription *, client->device_count);
  for (int id = 0; id < client->device_count; id++)
    topology->descriptions[id] = &client->devices[id]->description;
  const pjrt_device_facts *first = client->device_count ? &topology->descriptions[0]->facts : NULL;
  topology->summary = pjrt_format(
      "%d of %s, sm_%d, in %d processes", client->device_count, first ? first->model : "nothing",
      first ? first->compute_capability : 0, client->peers.process_count);
}

void pjrt_topology_release(PJRT_Client *client) {
  free(client->topology.descriptions);
  free(client->topology.summary);
}

static void keep_summary(PJRT_SerializedTopology *summary) { (void)summary; }

PJRT_GETTER(get_topology, PJRT_Client_TopologyDescription_Args,
            args->topology = &args->client->topology)
PJRT_GETTER(get_platform, PJRT_TopologyDescription_PlatformName_Args,
            PJRT_SET_STRING(args->platform_name, PJRT_PLATFORM))
PJRT_GETTER(get_version, PJRT_TopologyDescription_PlatformVersion_Args,
            PJRT_SET_STRING(args->platform_version, args->topology->client->version))
PJRT_GETTER(get_descriptions, PJRT_TopologyDescription_GetDeviceDescriptions_Args,
            args->descriptions = args->topology->descriptions,
            args->num_descriptions = (size_t)args->topology->client->device_count)
PJRT_GETTER(serialize, PJRT_TopologyDescription_Serialize_Args,
            PJRT_SET_STRING(args->serialized_bytes, args->topology->summary),
            args->serialized_topology = NULL, args->serialized_topology_deleter = keep_summary)
PJRT_GETTER(get_fingerprint, PJRT_TopologyDescription_Fingerprint_Args,
            args->fingerprint = pjrt_hash(0, args->topology->summary,
                                          strlen(args->topology->summary)))
PJRT_GETTER(get_no_attributes, PJRT_TopologyDescription_Attributes_Args, args->attributes = NULL,
            args->num_attributes = 0)

PJRT_GETTER(get_id, PJRT_DeviceDescription_Id_Args, args->id = args->device_description->id)
PJRT_GETTER(get_process, PJRT_DeviceDescription_ProcessIndex_Args,
            args->process_index = args->device_description->process)
PJRT_GETTER(get_attributes, PJRT_DeviceDescription_Attributes_Args,
            args->attributes = args->device_description->attributes,
            args->num_attributes = PJRT_LENGTH(args->device_description->attributes))
PJRT_GETTER(get_model, PJRT_DeviceDescription_Kind_Args,
            PJRT_SET_STRING(args->device_kind, args->device_description->facts.model))
PJRT_GETTER(get_debug_name, PJRT_DeviceDescription_DebugString_Args,
            PJRT_SET_STRING(args->debug_string, args->device_description->debug_name))
PJRT_GETTER(get_name, PJRT_DeviceDescription_ToString_Args,
            PJRT_SET_STRING(args->to_string, args->device_description->name))

void pjrt_bind_topology(PJRT_Api *api) {
  api->PJRT_Client_TopologyDescription = get_topology;
  api->PJRT_TopologyDescription_PlatformName = get_platform;
  api->PJRT_TopologyDescription_PlatformVersion = get_version;
  api->PJRT_TopologyDescription_GetDeviceDescriptions = get_descriptions;
  api->PJRT_TopologyDescription_Serialize = serialize;
  api->PJRT_TopologyDescription_Fingerprint = get_fingerprint;
  api->PJRT_TopologyDescription_Attributes = get_no_attributes;
  api->PJRT_DeviceDescription_Id = get_id;
  api->PJRT_DeviceDescription_ProcessIndex = get_process;
  api->PJRT_DeviceDescription_Attributes = get_attributes;
  api->PJRT_DeviceDescription_Kind = get_model;
  api->PJRT_DeviceDescription_DebugString = get_debug_name;
  api->PJRT_DeviceDescription_ToString = get_name;
}
